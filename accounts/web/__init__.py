"""What every app's API and admin pages share."""
