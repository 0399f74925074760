"""Files and data frames as blocks of named cells, whatever their format."""
