"""CODEOWNERS files, as GitHub and GitLab read them. No Django here."""
