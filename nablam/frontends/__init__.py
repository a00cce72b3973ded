"""Programs in other languages, read into Nablam."""
