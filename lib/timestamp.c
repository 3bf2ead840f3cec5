/* Reads and writes points in time. */
#include "lib/timestamp.h"

#include <ctype.h>

#define SECONDS_PER_DAY INT64_C(86400)
#define LAST_SECOND INT64_C(7258118399) /* The end of 2199. */

enum day_kind {
	DAY_NONE,
	DAY_RELATIVE, /* `day` counts from today. */
	DAY_OF_WEEK,  /* `day` is 0 for Sunday. */
	DAY_DATE,     /* `day` counts from the epoch. */
};

/* A time as a calendar and a clock on the wall give it. */
struct civil {
	enum day_kind kind;
	int64_t day, second, fraction_ns;
	bool zoned;
	int64_t zone; /* Seconds east of Greenwich. */
};

static bool take_char(const char **at, char wanted)
{
	if (**at != wanted)
		return false;
	++*at;
	return true;
}

static bool take_word(const char **at, const char *word, size_t length)
{
	if (strncmp(*at, word, length) != 0 || isalpha((uint8_t)(*at)[length]))
		return false;
	*at += length;
	return true;
}

static bool take_digits(const char **at, size_t least, size_t most, int64_t *ret)
{
	size_t length = MIN(strspn(*at, "0123456789"), most);

	if (length < least)
		return false;
	for (*ret = 0; length; length--)
		*ret = *ret * 10 + (*(*at)++ - '0');
	return true;
}

/* An optional ".123". */
static bool take_fraction(const char **at, int64_t *ret_ns)
{
	*ret_ns = 0;
	if (!take_char(at, '.') && !take_char(at, ','))
		return true;
	if (!isdigit((uint8_t) * *at))
		return false;
	for (int64_t worth = NS_PER_SEC / 10; isdigit((uint8_t) * *at); worth /= 10)
		*ret_ns += worth * (*(*at)++ - '0');
	return true;
}

static bool take_date(const char **cursor, int64_t *ret_day)
{
	const char *at = *cursor;
	int64_t year, month, day;
	struct tm date;

	if (!take_digits(&at, 4, 4, &year) || !take_char(&at, '-') ||
	    !take_digits(&at, 1, 2, &month) || !take_char(&at, '-') ||
	    !take_digits(&at, 1, 2, &day) || isdigit((uint8_t)*at))
		return false;
	date = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	*ret_day = timegm(&date) / SECONDS_PER_DAY;
	/* timegm() turns 30 February into a day in March. */
	if (date.tm_mon != month - 1 || date.tm_mday != day)
		return false;
	*cursor = at;
	return true;
}

static enum day_kind take_day(const char **at, int64_t *ret_day)
{
	static const char *const near[] = { "yesterday", "today", "tomorrow" };
	static const char *const week[] = { "sunday",	"monday", "tuesday", "wednesday",
					    "thursday", "friday", "saturday" };

	for (size_t i = 0; i < ARRAY_SIZE(near); i++) {
		*ret_day = (int64_t)i - 1;
		if (take_word(at, near[i], strlen(near[i])))
			return DAY_RELATIVE;
	}
	for (size_t i = 0; i < ARRAY_SIZE(week); i++) {
		*ret_day = (int64_t)i;
		if (take_word(at, week[i], strlen(week[i])) || take_word(at, week[i], 3))
			return DAY_OF_WEEK;
	}
	return take_date(at, ret_day) ? DAY_DATE : DAY_NONE;
}

static bool take_clock(const char **at, struct civil *civil)
{
	int64_t hour, minute, second = 0;

	if (!take_digits(at, 1, 2, &hour) || !take_char(at, ':') || !take_digits(at, 2, 2, &minute))
		return false;
	if (take_char(at, ':') &&
	    (!take_digits(at, 2, 2, &second) || !take_fraction(at, &civil->fraction_ns)))
		return false;
	civil->second = hour * 3600 + minute * 60 + second;
	return hour < 24 && minute < 60 && second <= 60;
}

/* The local zone by the name that it has in winter or in summer: "cet", "cest". */
static bool take_local_zone(const char **at, struct civil *civil)
{
	time_t around = civil->kind == DAY_DATE ? civil->day * SECONDS_PER_DAY : time(NULL);

	/* The nearest month in which the zone had that name gives its offset. */
	for (int i = 0; i < 24; i++) {
		time_t when = around + SECONDS_PER_DAY * 30 * (i % 2 ? -(i + 1) / 2 : i / 2);
		struct tm local;

		if (localtime_r(&when, &local) && strcasecmp(*at, local.tm_zone) == 0) {
			civil->zone = local.tm_gmtoff;
			*at += strlen(*at);
			return true;
		}
	}
	return false;
}

static bool take_zone(const char **at, struct civil *civil)
{
	int64_t hours, minutes = 0, sign = **at == '-' ? -1 : 1;

	civil->zoned = true;
	if (take_word(at, "z", 1) || take_word(at, "utc", 3) || take_word(at, "gmt", 3) ||
	    take_local_zone(at, civil))
		return true;
	if ((!take_char(at, '+') && !take_char(at, '-')) || !take_digits(at, 2, 2, &hours))
		return false;
	if ((take_char(at, ':') || **at) && !take_digits(at, 2, 2, &minutes))
		return false;
	civil->zone = sign * (hours * 3600 + minutes * 60);
	return hours < 24 && minutes < 60;
}

static bool parse_civil(const char *at, struct civil *civil)
{
	bool needs_clock;

	civil->kind = take_day(&at, &civil->day);
	needs_clock = civil->kind == DAY_NONE || (civil->kind == DAY_DATE && take_char(&at, 't'));
	at += strspn(at, " ");
	if ((needs_clock || isdigit((uint8_t)*at)) && !take_clock(&at, civil))
		return false;
	at += strspn(at, " ");
	return !*at || (take_zone(&at, civil) && !*at);
}

static int64_t zone_at(const struct civil *civil, time_t instant)
{
	struct tm local;

	if (civil->zoned)
		return civil->zone;
	return localtime_r(&instant, &local) ? local.tm_gmtoff : 0;
}

/*
 * The instants at which the clock shows this time on a day, in order: two where it was put back,
 * and none where it was put forward. ret[0] is then where the time would have been.
 */
static size_t instants_on(const struct civil *civil, int64_t day, int64_t ret[2])
{
	int64_t wall = day * SECONDS_PER_DAY + civil->second;
	int64_t before = zone_at(civil, wall - SECONDS_PER_DAY);
	int64_t after = zone_at(civil, wall + SECONDS_PER_DAY);
	size_t count = 0;

	ret[0] = wall - before;
	if (zone_at(civil, wall - before) == before)
		count++;
	if (after != before && zone_at(civil, wall - after) == after)
		ret[count++] = wall - after;
	return count;
}

static int64_t latest_past(const struct civil *civil, int64_t today, int64_t now_ns)
{
	for (int64_t day = today; day > today - 15; day--) {
		int64_t instants[2];
		size_t count;

		/* The epoch fell on a Thursday. */
		if (civil->kind == DAY_OF_WEEK && (day + 4) % 7 != civil->day)
			continue;
		count = instants_on(civil, day, instants);
		if (civil->kind == DAY_OF_WEEK)
			count = MAX(count, 1);
		while (count--)
			if (instants[count] * NS_PER_SEC + civil->fraction_ns <= now_ns)
				return instants[count];
	}
	return -1;
}

static int combine(int64_t seconds, int64_t fraction_ns, int64_t *ret_ns)
{
	if (seconds < 0 || seconds > LAST_SECOND)
		return -ERANGE;
	*ret_ns = seconds * NS_PER_SEC + fraction_ns;
	return 0;
}

static int resolve_civil(const struct civil *civil, int64_t now_ns, int64_t *ret_ns)
{
	int64_t now = now_ns / NS_PER_SEC, instants[2];
	int64_t today = (now + zone_at(civil, now)) / SECONDS_PER_DAY;

	if (civil->kind == DAY_NONE || civil->kind == DAY_OF_WEEK)
		instants[0] = latest_past(civil, today, now_ns);
	else
		instants_on(civil, civil->day + (civil->kind == DAY_RELATIVE ? today : 0),
			    instants);
	return combine(instants[0], civil->fraction_ns, ret_ns);
}

static int parse_epoch(const char *at, int64_t *ret_ns)
{
	int64_t seconds, fraction_ns;

	if (!take_digits(&at, 1, 18, &seconds) || !take_fraction(&at, &fraction_ns) || *at)
		return isdigit((uint8_t)*at) ? -ERANGE : -EINVAL;
	return combine(seconds, fraction_ns, ret_ns);
}

static int parse_relative(char *text, int64_t now_ns, int64_t *ret_ns)
{
	const char *at = text;
	bool ahead = false;
	int64_t ns;
	int r;

	if (has_suffix(text, " ago")) {
		text[strlen(text) - strlen(" ago")] = '\0';
	} else {
		if (skip_prefix(at, "now-") || skip_prefix(at, "now+"))
			at += strlen("now");
		ahead = !take_char(&at, '-') && take_char(&at, '+');
	}
	r = parse_duration(at, &ns);
	if (r < 0)
		return r;
	if (ahead && ns > LAST_SECOND * NS_PER_SEC - now_ns)
		return -ERANGE;
	*ret_ns = ahead ? now_ns + ns : MAX(now_ns - ns, 0);
	return 0;
}

int parse_time(const char *text, int64_t now_ns, int64_t *ret_ns)
{
	struct civil civil = { 0 };
	char lower[96] = "";
	size_t length;

	text += strspn(text, " ");
	for (length = strlen(text); length && text[length - 1] == ' ';)
		length--;
	/* take_word() looks one word's length ahead. */
	if (length >= sizeof(lower) - sizeof("wednesday"))
		return -EINVAL;
	for (size_t i = 0; i < length; i++)
		lower[i] = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
	if (streq(lower, "now")) {
		*ret_ns = now_ns;
		return 0;
	}
	if (lower[0] == '@')
		return parse_epoch(lower + 1, ret_ns);
	tzset();
	if (!parse_civil(lower, &civil))
		return parse_relative(lower, now_ns, ret_ns);
	return resolve_civil(&civil, now_ns, ret_ns);
}

int64_t time_from_rfc3339(const char *text)
{
	int64_t ns;

	return has_suffix(text, "Z") && parse_time(text, 0, &ns) == 0 ? ns : 0;
}

struct figure format_rfc3339(int64_t ns)
{
	time_t seconds = MAX(ns, 0) / NS_PER_SEC;
	struct figure figure = { 0 };
	struct tm utc = { 0 };
	size_t length;

	gmtime_r(&seconds, &utc);
	length = strftime(figure.text, sizeof(figure.text), "%Y-%m-%dT%H:%M:%S", &utc);
	snprintf(figure.text + length, sizeof(figure.text) - length, ".%06dZ",
		 (int)(MAX(ns, 0) % NS_PER_SEC / NS_PER_US));
	return figure;
}

struct figure format_time_as(int64_t ns, const char *format)
{
	time_t seconds = ns / NS_PER_SEC;
	struct figure figure = { 0 };
	struct tm local = { 0 };

	localtime_r(&seconds, &local);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	if (!strftime(figure.text, sizeof(figure.text), format, &local))
		figure.text[0] = '\0';
#pragma GCC diagnostic pop
	return figure;
}

static struct figure format_exactly(int64_t ns, bool with_date, bool with_zone)
{
	struct figure figure = format_time_as(ns, with_date ? "%F %T" : "%T");
	size_t length = strlen(figure.text);
	int ms = (int)(ns % NS_PER_SEC / NS_PER_MS);

	snprintf(figure.text + length, sizeof(figure.text) - length, "%s%.*d%s%.8s", ms ? "." : "",
		 ms ? 3 : 0, ms, with_zone ? " " : "",
		 with_zone ? format_time_as(ns, "%Z").text : "");
	return figure;
}

struct figure format_time(int64_t ns)
{
	return format_exactly(ns, true, false);
}

struct figure format_end_time(int64_t since_ns, int64_t until_ns)
{
	struct figure today = format_time_as(clock_ns(CLOCK_REALTIME), "%F");

	return format_exactly(until_ns,
			      !streq(format_time_as(since_ns, "%F").text, today.text) ||
				      !streq(format_time_as(until_ns, "%F").text, today.text),
			      true);
}
