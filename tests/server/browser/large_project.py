"""A project of 300 models with the long, alike names and wide tables of a real one."""

from tests.workbench import model

REGIONS = ("emea", "apac", "amer", "latam")
THINGS = [
    f"{thing}_{part}"
    for thing in ("opportunity", "account", "campaign", "contract", "subscription", "support_case")
    for part in ("line_item_history", "contact_role", "field_history", "team_member", "stage_snapshot", "partner_share")
]
WIDE = [f"customer_lifetime_value_rolling_window_{days}_days_usd" for days in range(1, 71)]
HUB = "core.dim_customer_account_hierarchy"
SETTINGS = """
defaults: {marts: {materialized: table}}
exposures:
  executive_pipeline_dashboard:
    reads: [marts.fct_opportunity_line_item_history_daily_rollup.total_amount_usd]
    url: https://bi.example.com/pipeline
"""


def files():
    people = "columns: {billing_contact_email: {tags: [pii, contact]}}\ndescription: One row for each paying customer."
    found = {
        "seeds/raw/salesforce_records.csv": "id,account_id,region,status,amount,email\n"
        + "".join(f"{n},{n % 5},{REGIONS[n % 4]},open,{n * 10},p{n % 5}@example.com\n" for n in range(40)),
        f"models/{HUB.replace('.', '/')}.sql": model(
            "select account_id, min(email) as billing_contact_email, count(*) as records\n"
            "from raw.salesforce_records\ngroup by account_id",
            f"materialized: table\nprimary_key: [account_id]\n{people}",
        ),
        "models/marts/customer_lifetime_value_features.sql": "select account_id,\n"
        + ",\n".join(f"  records * {number} as {name}" for number, name in enumerate(WIDE))
        + f"\nfrom {HUB}",
    }
    for thing in THINGS:
        staged = [f"stg_salesforce__{thing}_{region}" for region in REGIONS]
        for name, region in zip(staged, REGIONS, strict=True):
            found[f"models/staging/{name}.sql"] = (
                "select id, account_id, status, amount as amount_in_reporting_currency\n"
                f"from raw.salesforce_records\nwhere region = '{region}'"
            )
        united, joined = f"int_salesforce__{thing}_unioned", f"int_salesforce__{thing}_with_account"
        found[f"models/intermediate/{united}.sql"] = "\nunion all\n".join(f"select * from staging.{n}" for n in staged)
        found[f"models/intermediate/{joined}.sql"] = (
            f"with open_ones as (\n  select * from intermediate.{united} where status = 'open'\n)\n"
            "select o.id, o.account_id, o.amount_in_reporting_currency, a.billing_contact_email\n"
            f"from open_ones as o\njoin {HUB} as a on a.account_id = o.account_id\nwhere a.records > 0"
        )
        found[f"models/marts/fct_{thing}_daily_rollup.sql"] = model(
            "select account_id, sum(amount_in_reporting_currency) as total_amount_usd\n"
            f"from intermediate.{joined}\nwhere billing_contact_email not like '%@internal'\ngroup by account_id",
            f"description: Bookings of each {thing.replace('_', ' ')}.\ntags: [finance]\nprimary_key: [account_id]",
        )
        found[f"models/reports/rpt_{thing}_top_accounts.sql"] = (
            f"select * from marts.fct_{thing}_daily_rollup where total_amount_usd > 100"
        )
    return found | {f"models/reports/rpt_feature_{name}.sql": _feature(name) for name in WIDE[:10]}


def _feature(name):
    return f"select account_id, {name} from marts.customer_lifetime_value_features"
