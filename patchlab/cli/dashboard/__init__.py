"""`patchlab watch`. It only reads; whatever changes anything is the ordinary command, with its checks."""
