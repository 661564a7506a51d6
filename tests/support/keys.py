"""Made-up keys."""

TOKEN = "ghp_" + "sB4xQ9wLr2Tz7KpV1mYd8HcN3uJf6G0aE5iO"
