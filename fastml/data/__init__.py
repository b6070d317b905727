"""From what users pass to what kernels read: tables, schemas, bits, labels and folds."""
