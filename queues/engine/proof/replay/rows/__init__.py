"""Run new migrations on tables that hold rows."""
