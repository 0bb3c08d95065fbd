<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="operator-chaos" time="193.500" tests="10" errors="2" failures="3" skipped="3">
	<testsuite name="shop/cart" tests="3" failures="1" errors="0" id="0" skipped="2" time="123.700" timestamp="2026-03-03T02:00:00Z">
		<testcase name="cart-role" classname="shop/cart" time="60.200">
			<skipped message="Accepted: NotRecreated: still missing after 60s (new)" type="Accepted"><![CDATA[≈ Accepted  0/100  Role shop/cart  (cart-role, cart-role.yaml:1)
    NotRecreated: still missing after 60s
    hint: the operator does not watch Roles
    accepted: the resync brings it back
    restored from backup
    timeline:
         -12ms  backed up
            0s  deleted Role shop/cart
          +4ms  Role shop/cart is missing
        +60.1s  restored from backup
    against the baseline: new, Failed (0), accepted
]]></skipped>
		</testcase>
		<testcase name="cart-secret" classname="shop/cart" time="3.300">
			<skipped message="Advisory: MetadataDrift: it came back without a label (new)" type="Advisory"><![CDATA[i Advisory  80/100  Secret shop/cart  (cart-secret, cart-secret.yaml:1)
    MetadataDrift: it came back without a label
      metadata.labels.tier: "gold" → (absent)
    hint: set the labels where the object is built
    advisory: no selector relies on that label
    recovered in 1.25s; 2 reconcile cycles (counted from writes)
    timeline:
         -12ms  backed up
            0s  deleted Secret shop/cart
          +4ms  Secret shop/cart is missing
        +1.25s  Secret shop/cart is back
    against the baseline: new, Degraded (80), advisory
]]></skipped>
		</testcase>
		<testcase name="cart-service" classname="shop/cart" time="60.200">
			<failure message="Failed: NotRecreated: still missing after 60s (new)" type="Failed"><![CDATA[✗ Failed  0/100  Service shop/cart  (cart-service, cart-service.yaml:1)
    NotRecreated: still missing after 60s
    hint: the operator does not watch Services
    restored from backup
    timeline:
         -12ms  backed up
            0s  deleted Service shop/cart
          +4ms  Service shop/cart is missing
        +60.1s  restored from backup
    against the baseline: new, Failed (0)
]]></failure>
		</testcase>
		<system-err><![CDATA[note: cut.json was left out: it is cut short
Against the baseline: 1 regressed, 1 no longer judged, 1 fixed, 5 new, 1 no longer run, 1 unchanged
no longer run: shop/queue queue-lease
]]></system-err>
	</testsuite>
	<testsuite name="shop/db" tests="4" failures="1" errors="1" id="1" skipped="1" time="62.300" timestamp="2026-03-03T02:00:00Z">
		<testcase name="db-pod" classname="shop/db" time="0.000">
			<skipped message="Skipped: an earlier experiment failed (new)" type="Skipped"><![CDATA[– Skipped  Pod shop/db  (db-pod, db-pod.yaml:1)
    an earlier experiment failed
    against the baseline: new, Skipped
]]></skipped>
		</testcase>
		<testcase name="db-role" classname="shop/db" time="0.000">
			<error message="Inconclusive: the steady state did not hold before the fault (no longer judged)" type="Inconclusive"><![CDATA[? Inconclusive  Role shop/db  (db-role, db-role.yaml:1)
    the steady state did not hold before the fault
    against the baseline: no longer judged, Resilient → Inconclusive
]]></error>
		</testcase>
		<testcase name="db-secret" classname="shop/db" time="2.100">
			<system-out><![CDATA[✓ Resilient  100/100  Secret shop/db  (db-secret)
    recovered in 18ms; 1 reconcile cycle (from the operator's metrics)
    timeline:
         -12ms  backed up
            0s  deleted Secret shop/db
          +4ms  Secret shop/db is missing
         +18ms  Secret shop/db is back
    against the baseline: fixed, Failed (0) → Resilient
]]></system-out>
		</testcase>
		<testcase name="db-service" classname="shop/db" time="60.200">
			<failure message="Failed: NotRecreated: still missing after 60s" type="Failed"><![CDATA[✗ Failed  0/100  Service shop/db  (db-service, db-service.yaml:1)
    NotRecreated: still missing after 60s
    hint: the operator does not watch Services
    restored from backup
    timeline:
         -12ms  backed up
            0s  deleted Service shop/db
          +4ms  Service shop/db is missing
        +60.1s  restored from backup
]]></failure>
		</testcase>
	</testsuite>
	<testsuite name="shop/web" tests="2" failures="1" errors="0" id="2" time="7.500" timestamp="2026-03-03T02:00:00Z">
		<testcase name="web-pod" classname="shop/web" time="2.100">
			<system-out><![CDATA[✓ Resilient  100/100  Pod ci-0/web-7d9f8c6bb-x2k4b  (web-pod)
    recovered in 18ms; 1 reconcile cycle (from the operator's metrics); the workload tolerated it, and the operator had nothing to repair
    timeline:
         -12ms  backed up
            0s  deleted Pod shop/web
          +4ms  Pod shop/web is missing
         +18ms  Pod shop/web is back
    against the baseline: new, Resilient
]]></system-out>
		</testcase>
		<testcase name="web-service" classname="shop/web" time="5.400">
			<failure message="Degraded: MetadataDrift: it came back without a label (regressed)" type="Degraded"><![CDATA[! Degraded  80/100  Service shop/web  (web-service, web-service.yaml:1)
    MetadataDrift: it came back without a label
      metadata.labels.tier: "gold" → (absent)
    hint: set the labels where the object is built
    recovered in 1.25s; 2 reconcile cycles (counted from writes)
    tested: image shop:v2, commit 4f2a9c1d03be, job https://ci.example/7
    timeline:
         -12ms  backed up
            0s  deleted Service shop/web
          +4ms  Service shop/web is missing
        +1.25s  Service shop/web is back
    2 runs: 1 Resilient, 1 Degraded; recovery min 18ms, median 634ms, max 1.25s
    against the baseline: regressed, Resilient → Degraded (80); first seen with image shop:v2, commit 4f2a9c1d03be, job https://ci.example/7
]]></failure>
		</testcase>
	</testsuite>
	<testsuite name="baseline" tests="1" failures="0" errors="1" id="3" time="0.000">
		<testcase name="every job has results" classname="baseline">
			<error message="the baseline has results that are missing here: the component shop/queue"></error>
		</testcase>
	</testsuite>
</testsuites>
