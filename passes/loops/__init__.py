"""The passes that find and improve loops."""
