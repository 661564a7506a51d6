"""The web app. It is a client of the API, with pages that the server renders."""
