#include "daemon/symbols/code/paths.h"

struct path {
	uint64_t address;
	uint64_t state[PATH_STATE_MAX / sizeof(uint64_t)];
};

static size_t path_size(const struct paths *paths)
{
	return sizeof(uint64_t) + paths->state_size;
}

static void put_path(const struct paths *paths, uint8_t *to, uint64_t address, const void *state)
{
	memcpy(to, &address, sizeof(address));
	memcpy(to + sizeof(address), state, paths->state_size);
}

int paths_add(struct paths *paths, uint64_t address, const void *state)
{
	if (vec_reserve(&paths->pending, path_size(paths)) < 0)
		return -ENOMEM;
	put_path(paths, paths->pending.items + paths->pending.count, address, state);
	paths->pending.count += path_size(paths);
	return 0;
}

int paths_postpone(struct paths *paths, uint64_t address, const void *state)
{
	if (vec_reserve(&paths->postponed, path_size(paths)) < 0)
		return -ENOMEM;
	put_path(paths, paths->postponed.items + paths->postponed.count, address, state);
	paths->postponed.count += path_size(paths);
	return 0;
}

static int follow_one(struct paths *paths, struct path *path)
{
	struct machine_instruction at;

	for (; paths->visits_left;
	     path->address = falls_through(&at) ? at.address + at.size : at.target) {
		int r;

		paths->visits_left--;
		r = paths->visit(paths->data, path->address, path->state, &at);
		if (r != PATH_GOES_ON || (!falls_through(&at) && at.flow != FLOW_JUMP))
			return MIN(r, 0);
		if (at.flow == FLOW_BRANCH && paths_add(paths, at.target, path->state) < 0)
			return -ENOMEM;
	}
	return PATHS_TOO_LONG;
}

int paths_follow(struct paths *paths)
{
	size_t size = path_size(paths), resumed = 0;
	struct path path;
	int r = 0;

	while (r == 0 && (paths->pending.count || resumed < paths->postponed.count)) {
		if (paths->pending.count) {
			paths->pending.count -= size;
			memcpy(&path, paths->pending.items + paths->pending.count, size);
		} else {
			memcpy(&path, paths->postponed.items + resumed, size);
			resumed += size;
		}
		r = follow_one(paths, &path);
	}
	paths->pending.count = paths->postponed.count = 0;
	return r;
}

int paths_follow_from(struct paths *paths, uint64_t address, const void *state)
{
	return paths_add(paths, address, state) < 0 ? -ENOMEM : paths_follow(paths);
}

void paths_free(struct paths *paths)
{
	vec_free(&paths->pending);
	vec_free(&paths->postponed);
}
