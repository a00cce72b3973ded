"""What runs the core IR."""
