name: shop

vars:
  regular_after_orders: 5

defaults:
  marts: {materialized: table}

rules:
  no_tags: {pii: [marts.orders, marts.products, marts.revenue]}

exposures:
  sales_board:
    description: The chart of daily sales in the back office.
    reads: [marts.revenue.day, marts.revenue.revenue]
    url: https://bi.example.com/sales
    owner: finance
