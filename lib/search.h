/* Binary search over anything that can be indexed. */
#pragma once

#include <stddef.h>

/*
 * The first `index` below `count` for which `condition` is false, or `count`. The condition must be
 * true up to some index and false from there on: `partition_point(i, n, items[i] < wanted)`.
 */
#define partition_point(index, count, condition)                                                   \
	({                                                                                         \
		size_t low_ = 0, high_ = (count);                                                  \
		while (low_ < high_) {                                                             \
			const size_t index = low_ + (high_ - low_) / 2;                            \
			if (condition)                                                             \
				low_ = (index) + 1;                                                \
			else                                                                       \
				high_ = (index);                                                   \
		}                                                                                  \
		low_;                                                                              \
	})
