name: shop

vars:
  regular_after_orders: 5

defaults:
  marts: {materialized: table}

exposures:
  sales_board:
    description: The chart of daily sales in the back office.
    reads: [marts.revenue.day, marts.revenue.revenue]
    url: https://bi.example.com/sales
    owner: finance
