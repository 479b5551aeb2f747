# What `rails db:schema:load` and `db:migrate` do, without the rest of Rails.
# Usage: active_record.rb DUMP [load] [migrate]. It ends by writing the dump.
require "logger"
require "active_record"

dump, *steps = ARGV
format = dump.end_with?(".rb") ? :ruby : :sql
ENV["SCHEMA"] = dump
tasks = ActiveRecord::Tasks::DatabaseTasks
tasks.db_dir = "db"
tasks.env = "test"
tasks.root = Dir.pwd
ActiveRecord::Base.configurations = {
  "test" => { "adapter" => "postgresql", "database" => ENV.fetch("PGDATABASE") }
}
ActiveRecord::Base.establish_connection(:test)
config = ActiveRecord::Base.connection_db_config

tasks.load_schema(config, format, dump) if steps.include?("load")
tasks.migrate if steps.include?("migrate")
tasks.dump_schema(config, format)
