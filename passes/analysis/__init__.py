"""What passes ask about a program. Nothing here is a stage."""
