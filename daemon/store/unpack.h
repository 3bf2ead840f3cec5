/* Reads what pack.c wrote, in the format of any build, and trusts none of it. */
#pragma once

#include "daemon/store/table_decoder.h"

/*
 * Appends the rows of two expanded halves to the table, which the format must have. -EBADMSG if
 * they make no sense. On any failure the table has the rows that it had.
 */
int table_unpack(struct table *table, const struct unpacker *unpacker,
		 const struct store_format *format, const struct bytes halves[static HALF_COUNT]);
