/* Times as people type them, in several zones and across changes of the clocks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "lib/hash.h"
#include "lib/timestamp.h"

/* Rules, not names, so that no time zone database is needed. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define NEW_YORK "EST5EDT,M3.2.0,M11.1.0"
#define LORD_HOWE "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"
#define SAO_PAULO_2017 "<-03>3<-02>,M10.3.0/0,M2.3.0/0"

static const char *const zones[] = { "UTC0",	     BERLIN,	     NEW_YORK,	LORD_HOWE,
				     SAO_PAULO_2017, "<+0545>-5:45", "<+14>-14" };

/* Read by the C library, so that it owes nothing to the code under test. */
static int64_t utc(const char *text)
{
	struct tm time = { 0 };

	assert_non_null(strptime(text, "%Y-%m-%d %H:%M:%S", &time));
	return timegm(&time) * NS_PER_SEC;
}

static void use_zone(const char *zone)
{
	setenv("TZ", zone, true);
	tzset();
}

static int64_t parsed(const char *text, int64_t now)
{
	int64_t ns = -1;

	if (parse_time(text, now, &ns) < 0)
		fail_msg("'%s' was refused", text);
	return ns;
}

static void expect(const char *now, const char *text, const char *wanted)
{
	int64_t ns = parsed(text, utc(now));

	if (ns != utc(wanted))
		fail_msg("'%s' gave %s, not %s", text, format_rfc3339(ns).text, wanted);
}

static void a_printed_time_reads_back_exactly(void **state)
{
	/* These lie on both sides of the hour that Berlin repeats. */
	int64_t first = utc("2026-10-25 00:30:00") + 7 * NS_PER_MS, now = clock_ns(CLOCK_REALTIME);
	const int64_t times[] = { first, first + NS_PER_HOUR, now / NS_PER_MS * NS_PER_MS };

	for (size_t zone = 0; zone < ARRAY_SIZE(zones); zone++) {
		use_zone(zones[zone]);
		for (size_t i = 0; i < ARRAY_SIZE(times); i++)
			assert_int_equal(parsed(format_end_time(times[i], times[i]).text, now),
					 times[i]);
	}
}

static void every_form_is_read(void **state)
{
	/* A Friday, 12:00 in Berlin. */
	static const char now[] = "2026-12-25 11:00:00";
	static const char *const cases[][2] = {
		{ "now", "2026-12-25 11:00:00" },
		{ "10m", "2026-12-25 10:50:00" },
		{ "-10m", "2026-12-25 10:50:00" },
		{ "+10m", "2026-12-25 11:10:00" },
		{ "now-1d", "2026-12-24 11:00:00" },
		{ "1h30m", "2026-12-25 09:30:00" },
		{ " 2 Hours AGO ", "2026-12-25 09:00:00" },
		{ "1.5 days ago", "2026-12-23 23:00:00" },
		{ "5000w", "1970-01-01 00:00:00" },
		{ "03:15", "2026-12-25 02:15:00" },
		{ "3:15:07", "2026-12-25 02:15:07" },
		{ "12:00", "2026-12-25 11:00:00" },
		{ "12:01", "2026-12-24 11:01:00" },
		{ "11:30 UTC", "2026-12-24 11:30:00" },
		{ "today", "2026-12-24 23:00:00" },
		{ "today 15:00", "2026-12-25 14:00:00" },
		{ "yesterday", "2026-12-23 23:00:00" },
		{ "Yesterday 22:00", "2026-12-24 21:00:00" },
		{ "monday 09:00", "2026-12-21 08:00:00" },
		{ "Sun", "2026-12-19 23:00:00" },
		{ "friday 09:00", "2026-12-25 08:00:00" },
		{ "friday 13:00", "2026-12-18 12:00:00" },
		{ "2026-12-25 03:15:00", "2026-12-25 02:15:00" },
		{ "2026-07-01 03:15", "2026-07-01 01:15:00" },
		{ "2024-02-29", "2024-02-28 23:00:00" },
		{ "2026-12-25T03:15:00", "2026-12-25 02:15:00" },
		{ "2026-12-25T03:15:00Z", "2026-12-25 03:15:00" },
		{ "2026-12-25t03:15:00z", "2026-12-25 03:15:00" },
		{ "2026-12-25T03:15:00-05:30", "2026-12-25 08:45:00" },
		{ "2026-12-25 03:15:00 +0200", "2026-12-25 01:15:00" },
		{ "2016-12-31T23:59:60Z", "2017-01-01 00:00:00" },
		{ "@1798168500", "2026-12-25 03:15:00" },
		{ "@0", "1970-01-01 00:00:00" },
	};

	use_zone(BERLIN);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect(now, cases[i][0], cases[i][1]);
	assert_int_equal(parsed("@1.25", 0), 1250 * NS_PER_MS);
	assert_int_equal(parsed("1970-01-01T00:00:01.000000007999Z", 0), NS_PER_SEC + 7);
}

static void nonsense_is_refused(void **state)
{
	static const char *const invalid[] = {
		"",
		"10",
		"m",
		"ago",
		"10 parsecs",
		"-10m ago",
		"24:00",
		"12:60",
		"12:5",
		"1:2:3",
		"03:15pm",
		"mondays",
		"today 25:00",
		"2026-02-29",
		"2026-13-01",
		"2026-00-10",
		"2026-12-25T",
		"2026-12-2503:15",
		"2026-12-25 03",
		"2026-12-25T03:15:00+25:00",
		"2026-12-25T03:15:00Zulu",
		"25/12/2026",
		"@",
		"@-1",
		"@1.",
		"@1x",
		"now now",
	};
	static const char *const too_far[] = { "1969-12-31",   "2200-01-01",
					       "@99999999999", "@99999999999999999999999",
					       "+14000w",      "99999999w" };
	int64_t now = utc("2026-12-25 11:00:00"), ns = 7;

	use_zone("UTC0");
	for (size_t i = 0; i < ARRAY_SIZE(invalid); i++)
		if (parse_time(invalid[i], now, &ns) != -EINVAL)
			fail_msg("'%s' was not refused as invalid", invalid[i]);
	for (size_t i = 0; i < ARRAY_SIZE(too_far); i++)
		if (parse_time(too_far[i], now, &ns) != -ERANGE)
			fail_msg("'%s' was not refused as out of range", too_far[i]);
	assert_int_equal(ns, 7);
}

static void a_repeated_hour_gives_the_latest_one_past(void **state)
{
	/* 01:30 comes at 05:30 UTC and again at 06:30. */
	use_zone(NEW_YORK);
	expect("2026-11-01 06:00:00", "01:30", "2026-11-01 05:30:00");
	expect("2026-11-01 07:00:00", "01:30", "2026-11-01 06:30:00");
	expect("2026-12-01 00:00:00", "2026-11-01 01:30", "2026-11-01 05:30:00");
	/* That day has 25 hours. */
	expect("2026-11-02 12:00:00", "yesterday", "2026-11-01 04:00:00");
	expect("2026-11-02 12:00:00", "today", "2026-11-02 05:00:00");
}

static void a_skipped_hour_never_was(void **state)
{
	use_zone(NEW_YORK);
	expect("2026-03-08 12:00:00", "02:30", "2026-03-07 07:30:00");
	expect("2026-12-01 00:00:00", "2026-03-08 02:30", "2026-03-08 07:30:00");
	/* Here the day began at 01:00. */
	use_zone(SAO_PAULO_2017);
	expect("2017-10-15 15:00:00", "today", "2017-10-15 03:00:00");
}

/* Between 2001 and 2037. Every other one is near a change of the clocks, if the zone has any. */
static int64_t random_instant(uint64_t *seed)
{
	int64_t ns = (1000000000 + (int64_t)(hash_u64(++*seed) % 1100000000)) * NS_PER_SEC;
	struct figure zone = format_time_as(ns, "%z");

	for (int day = 0; *seed % 2 && day < 366 && streq(format_time_as(ns, "%z").text, zone.text);
	     day++)
		ns += NS_PER_DAY;
	return ns;
}

static void written_times_are_read_back(void **state)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < 1400; i++) {
		int64_t ns, fine;

		use_zone(zones[i % ARRAY_SIZE(zones)]);
		ns = random_instant(&seed);
		fine = ns + (int64_t)(hash_u64(seed) % 1000000) * NS_PER_US;
		assert_int_equal(time_from_rfc3339(format_rfc3339(fine).text), fine);
		assert_int_equal(parsed(format_time_as(ns, "%FT%T%z").text, 0), ns);
		assert_int_equal(parsed(format_time_as(ns, "@%s").text, 0), ns);
		/* Without its zone a repeated time may be the earlier one, but it reads the same.
		 */
		assert_in_range(ns - parsed(format_time(ns).text, 0), 0, NS_PER_HOUR);
		assert_string_equal(format_time(parsed(format_time(ns).text, 0)).text,
				    format_time(ns).text);
	}
}

/* The truth comes from walking back, a quarter of an hour at a time, until the clock shows it. */
static void a_clock_time_is_the_latest_one_past(void **state)
{
	const int64_t quarter = 15 * NS_PER_MIN;
	uint64_t seed = 2;

	for (size_t i = 0; i < 700; i++) {
		const char *format = i % 3 ? "%H:%M" : "%A %H:%M";
		int64_t now, then, truth;

		use_zone(zones[i % ARRAY_SIZE(zones)]);
		now = random_instant(&seed);
		truth = now - now % quarter;
		then = truth - (int64_t)(hash_u64(seed + 99) % 200) * quarter;
		while (!streq(format_time_as(truth, format).text,
			      format_time_as(then, format).text))
			truth -= quarter;
		assert_int_equal(parsed(format_time_as(then, format).text, now), truth);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_is_read),
		cmocka_unit_test(a_printed_time_reads_back_exactly),
		cmocka_unit_test(nonsense_is_refused),
		cmocka_unit_test(a_repeated_hour_gives_the_latest_one_past),
		cmocka_unit_test(a_skipped_hour_never_was),
		cmocka_unit_test(written_times_are_read_back),
		cmocka_unit_test(a_clock_time_is_the_latest_one_past),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
