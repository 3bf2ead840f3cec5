#include "lib/histogram.h"

#include <math.h>

int histogram_add(struct histogram *histogram, uint32_t bucket, uint64_t count, uint64_t sum_ns,
		  uint64_t max_ns)
{
	size_t low = 0, high = histogram->buckets.count;
	struct histogram_bucket *slot;

	if (!count)
		return 0;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (histogram->buckets.items[middle].bucket < bucket)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == histogram->buckets.count || histogram->buckets.items[low].bucket != bucket) {
		if (vec_reserve(&histogram->buckets, 1) < 0)
			return -ENOMEM;
		slot = &histogram->buckets.items[low];
		memmove(slot + 1, slot, (histogram->buckets.count++ - low) * sizeof(*slot));
		*slot = (struct histogram_bucket){ .bucket = bucket };
	}
	slot = &histogram->buckets.items[low];
	slot->count += count;
	slot->sum_ns += sum_ns;
	histogram->count += count;
	histogram->sum_ns += sum_ns;
	histogram->max_ns = MAX(histogram->max_ns, max_ns);
	return 0;
}

uint64_t histogram_quantile(const struct histogram *histogram, double fraction)
{
	/* The small term keeps 0.9 * 10 from rounding up to rank 10. */
	double rank = ceil(fraction * (double)histogram->count - 1e-9);
	uint64_t seen = 0;

	if (rank >= (double)histogram->count)
		return histogram->max_ns;
	vec_foreach(each, &histogram->buckets) {
		uint64_t low = bucket_low(each->bucket);
		uint64_t middle = low + (bucket_high(each->bucket) - low) / 2;

		seen += each->count;
		if ((double)seen >= rank)
			return each->count == 1 ? each->sum_ns : MIN(middle, histogram->max_ns);
	}
	return histogram->max_ns;
}

void histogram_free(struct histogram *histogram)
{
	vec_free(&histogram->buckets);
	*histogram = (struct histogram){ 0 };
}
