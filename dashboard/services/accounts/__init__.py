"""Users, teams, sign-in and tokens."""
