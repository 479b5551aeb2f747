"""The demo's web shop as it starts, and the features that agents write for it."""

from dataclasses import dataclass
from pathlib import Path

VERIFY = "node test/pages.test.js"
SCHEMA, APP, TEXTS, CHANGELOG = "src/schema.ts", "src/app.js", "locales/en.json", "CHANGELOG.md"
_MONEY, _CART = "src/money.js", "src/pages/cart.js"


def _page(name: str, *, shows_price: bool) -> str:
    imports = 'import { price } from "../money.js";\n\n' if shows_price else ""
    body = f"`${{texts.{name}}}: ${{price(1250)}}`" if shows_price else f"texts.{name}"
    return f"{imports}export const {name} = (texts) => {body};\n"


START = {
    ".factoryops.toml": f'[queue]\nverify = ["{VERIFY}"]\n',
    ".gitignore": "node_modules/\n",
    "drizzle.config.ts": """\
import { defineConfig } from "drizzle-kit";

export default defineConfig({ dialect: "postgresql", schema: "./src/schema.ts", out: "./drizzle" });
""",
    SCHEMA: """\
import { integer, pgTable, serial, text } from "drizzle-orm/pg-core";

export const customers = pgTable("customers", {
  id: serial("id").primaryKey(),
  email: text("email").notNull(),
});

export const orders = pgTable("orders", {
  id: serial("id").primaryKey(),
  customerId: integer("customer_id").references(() => customers.id),
});
""",
    APP: """\
import { cart } from "./pages/cart.js";

export const pages = {
  "/cart": cart,
};
""",
    _CART: _page("cart", shows_price=True),
    _MONEY: "export const price = (cents) => `$${(cents / 100).toFixed(2)}`;\n",
    TEXTS: '{\n  "cart": "Your cart"\n}\n',
    CHANGELOG: "# Changelog\n\n## Unreleased\n\n- Add a cart.\n",
    "test/pages.test.js": """\
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { pages } from "../src/app.js";

const texts = JSON.parse(readFileSync("locales/en.json", "utf8"));

for (const [path, page] of Object.entries(pages)) {
  test(`${path} has its title`, () => assert.match(page(texts), /^[A-Z]/));
}
""",
}


@dataclass(frozen=True)
class Feature:
    agent: str
    branch: str
    summary: str
    # Of a new page, which has the branch's name.
    title: str = ""
    shows_price: bool = False
    has_table: bool = False
    # SQL for a second migration, which drizzle-kit could not write.
    seed: str = ""
    renames_price: bool = False

    def write(self, root: Path) -> None:
        """Make its edits, each at the place where anyone would."""
        name = self.branch

        def replace(path: str, old: str, new: str) -> None:
            (root / path).write_text((root / path).read_text().replace(old, new))

        def add_after(path: str, anchor: str, added: str) -> None:
            replace(path, anchor, anchor + added)

        add_after(CHANGELOG, "- Add a cart.\n", f"- {self.summary}.\n")
        if self.title:
            (root / f"src/pages/{name}.js").write_text(_page(name, shows_price=self.shows_price))
            add_after(APP, 'cart.js";\n', f'import {{ {name} }} from "./pages/{name}.js";\n')
            add_after(APP, '"/cart": cart,\n', f'  "/{name}": {name},\n')
            add_after(TEXTS, '"Your cart"', f',\n  "{name}": "{self.title}"')
        if self.has_table:
            columns = '  id: serial("id").primaryKey(),\n  note: text("note"),\n'
            table = f'\nexport const {name} = pgTable("{name}", {{\n{columns}}});\n'
            add_after(SCHEMA, "customers.id),\n});\n", table)
        for path in (_MONEY, _CART) if self.renames_price else ():
            replace(path, "price", "formatPrice")


RENAME = Feature("agent-5", "rename", "Rename price() to formatPrice()", renames_price=True)
# It passes its tests, and merges. But it calls the function that has been renamed meanwhile.
BAD = Feature("agent-6", "wishlist", "Add a wishlist", title="Your wishlist", shows_price=True)
WITH_MIGRATIONS = (
    Feature("agent-1", "reviews", "Add reviews", title="Reviews", has_table=True),
    Feature(
        "agent-2",
        "coupons",
        "Add coupons",
        title="Your coupons",
        has_table=True,
        seed="INSERT INTO coupons (note) VALUES ('WELCOME10');\n",
    ),
)
CODE_ONLY = (
    Feature("agent-3", "search", "Add a search", title="Search"),
    Feature("agent-4", "help", "Add a help page", title="Help"),
    RENAME,
    BAD,
)
FEATURES = (*WITH_MIGRATIONS, *CODE_ONLY)
