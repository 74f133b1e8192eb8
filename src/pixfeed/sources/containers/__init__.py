"""Files that hold many samples: RecordIO, LMDB, tar and zip."""
