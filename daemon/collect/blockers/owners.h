/* Who has the lock, the CPU or the disk that a thread waits for, at the instant of a pass. */
#pragma once

#include "daemon/collect/blockers/sightings.h"

/* Sets the owner of each node of the newest snapshot, where that is known. */
void owners_find(const struct sightings *sightings, struct snapshot *snapshot);
