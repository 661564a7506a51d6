"""Reading Compose files by the Compose specification. Nothing here touches a disk or decides what runs."""
