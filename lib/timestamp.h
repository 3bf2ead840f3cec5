/* Points in time, as people type and read them. All are nanoseconds from the epoch. */
#pragma once

#include "lib/units.h"

/*
 * "10m", "-10m", "2 hours ago", "03:15" (the latest one past), "now", "today", "yesterday 22:00",
 * "monday 09:00", "2026-12-25 03:15:00", RFC 3339, "@EPOCH". A time with no zone is local.
 * -EINVAL if the text is none of these, -ERANGE if it lies outside the years 1970 to 2199.
 */
int parse_time(const char *text, int64_t now_ns, int64_t *ret_ns);

/* For JSON: "2026-12-25T03:15:00.000000Z". */
struct figure format_rfc3339(int64_t ns);
/* Local time: "2026-12-25 03:15:00", with milliseconds if it has any. */
struct figure format_time(int64_t ns);
/*
 * The end of a window, as parse_time() reads it back today: "03:15:07.250 CET", with the date
 * unless both ends are today.
 */
struct figure format_end_time(int64_t since_ns, int64_t until_ns);
/* Local time, as strftime() spells it. */
struct figure format_time_as(int64_t ns, const char *format);
/* What format_rfc3339() made, back as a number; 0 for anything else. */
int64_t time_from_rfc3339(const char *text);
