"""A model as plain data, which every importer makes and every writer reads."""
