/* Any bytes can be read as Maglev's record of the frames at a call, from any start. */
#include "daemon/symbols/runtimes/v8/maglev.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct maglev_frame frames[4];

	if (size && v8_read_translation(data, size, data[0] % size, frames, ARRAY_SIZE(frames)) >
			    ARRAY_SIZE(frames))
		abort();
	return 0;
}
