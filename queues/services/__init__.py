"""What people and agents ask for. The API, the admin and the tasks all call these."""
