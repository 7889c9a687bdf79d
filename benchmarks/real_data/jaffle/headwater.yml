# A year of the Jaffle Shop, from dbt Labs' generator jafgen. ../../real_data.py writes its files into seeds/raw.
name: jaffle
defaults:
  marts: {materialized: table}
