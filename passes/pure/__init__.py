"""`--pure`: from many refs to one, and then to none."""
