/* Reads the deep half of a table. */
#pragma once

#include "daemon/store/table_decoder.h"

/* The cursor is at the start of that half. Each row has its leaf's number + 1, and gets its stack.
 */
int unpack_stacks(struct table_decoder *decoder);
