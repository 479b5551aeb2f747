"""The one three-way merge of trees. Each format reads its files into its nodes."""
