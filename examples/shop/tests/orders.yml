only_paid_orders_are_staged:
  model: staging.orders
  given:
    raw.orders:
      - {id: 1, status: paid, ordered_at: 2024-01-01 23:59:00}
      - {id: 2, status: cancelled, ordered_at: 2024-01-02 08:00:00}
  expect:
    - {order_id: 1, ordered_on: 2024-01-01}

a_customer_with_no_orders_has_spent_nothing:
  model: marts.customers
  vars: {regular_after_orders: 2}
  given:
    staging.customers:
      - {customer_id: 1}
      - {customer_id: 2}
    marts.orders:
      - {order_id: 10, customer_id: 1, subtotal: 10.00, tax: 0.60}
      - {order_id: 11, customer_id: 1, subtotal: 5.00, tax: 0.30}
  expect:
    - {customer_id: 1, order_count: 2, lifetime_spend: 15.90, is_regular: true}
    - {customer_id: 2, order_count: 0, lifetime_spend: 0, is_regular: false}
