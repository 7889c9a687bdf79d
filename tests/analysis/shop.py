"""A small project in which each role of lineage occurs."""

SHOP = {
    "headwater.yml": """
name: shop
sources:
  raw.customers: {tags: [crm], columns: {id: {type: int}, email: {type: text}, country: {type: text}}}
  raw.orders: {columns: {id: {type: int}, customer_id: {type: int}, amount: {type: int}, state: {type: text}}}
exposures:
  board: {reads: [marts.spend.total], owner: finance}
  mailer: {reads: [marts.spend.email]}
  monitor: {reads: [marts.counts]}
""",
    "models/staging/customers.sql": "select id, lower(email) as email, country from raw.customers",
    "models/staging/orders.sql": "/*---\ntags: [daily]\n---*/\n"
    "select\n  customer_id,\n  amount / 100 as euros\nfrom raw.orders\nwhere state = 'done'",
    "models/marts/spend.sql": "/*---\ntags: [daily]\n---*/\n"
    "select\n  c.email,\n  sum(o.euros) as total\n"
    "from staging.customers c\njoin staging.orders o on o.customer_id = c.id\ngroup by 1",
    "models/marts/counts.sql": "select count(*) as n from staging.orders",
    "models/marts/places/countries.sql": "select country, (select n from marts.counts) as n from staging.customers",
}
