"""The web app: its files, and the little HTTP that it takes to serve them and to sign in."""
