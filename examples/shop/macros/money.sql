{# The till counts in cents. Multiplying keeps the amount an exact decimal, where dividing would make it a float. #}
{% macro from_cents(cents) -%}
    cast({{ cents }} * 0.01 as decimal(12, 2))
{%- endmacro %}
