"""Code hosts, such as GitHub and GitLab: reading issues, and opening pull requests."""
