tensorflow.contrib.lookup:
  tensorflow.python.ops.lookup_ops: &in_core >-
    FastHashSpec HasherSpec IdTableWithHashBuckets InitializableLookupTableBase KeyValueTensorInitializer LookupInterface
    MutableDenseHashTable=DenseHashTable MutableHashTable StrongHashSpec TableInitializerBase TextFileIdTableInitializer
    TextFileIndex TextFileInitializer TextFileStringTableInitializer index_table_from_file index_to_string_table_from_file
  ours.contrib.lookup: >-
    HashTable index_table_from_tensor index_to_string index_to_string_table_from_tensor string_to_index
    string_to_index_table_from_file string_to_index_table_from_tensor
tensorflow.contrib.lookup.lookup_ops:
  tensorflow.python.ops.lookup_ops: *in_core
