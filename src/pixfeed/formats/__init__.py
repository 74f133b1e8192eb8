"""Other programs' files, read and written as they stand: nothing here converts order or units."""
