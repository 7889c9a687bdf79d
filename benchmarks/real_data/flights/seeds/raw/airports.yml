null_values: [NA]
