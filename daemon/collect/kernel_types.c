#include "daemon/collect/kernel_types.h"

#include "lib/hash.h"
#include "lib/u64map.h"

#define FLAVOUR_MARK "___"

struct picker {
	const struct btf *kernel;
	struct btf *picked;
	struct u64map names;  /* That the object has. */
	struct u64map new_id; /* By the id in the kernel. */
};

static void picker_free(struct picker *picker)
{
	btf__free(picker->picked);
	u64map_free(&picker->names);
	u64map_free(&picker->new_id);
}

/* The hash of a type's name, less any flavour. 0 if no relocation can start from it. */
static uint64_t name_key(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	const char *name, *flavour;

	if (!type->name_off ||
	    !(btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)))
		return 0;
	name = btf__name_by_offset(btf, type->name_off);
	flavour = strstr(name, FLAVOUR_MARK);
	return hash_bytes(name, flavour ? (size_t)(flavour - name) : strlen(name)) | 1;
}

/* Returns the new id. The copy still refers to other types by the kernel's ids. */
static int pick(struct picker *picker, uint32_t id)
{
	const uint64_t *known = u64map_find(&picker->new_id, id);
	int added;

	if (!id || known)
		return known ? (int)*known : 0;
	added = btf__add_type(picker->picked, picker->kernel, btf__type_by_id(picker->kernel, id));
	return added < 0 || u64map_set(&picker->new_id, id, (uint64_t)added) < 0 ? -ENOMEM : added;
}

/* A copy's reference to another type, or NULL past the last. It holds until the next pick(). */
static uint32_t *reference(struct picker *picker, uint32_t id, uint32_t index)
{
	struct btf_type *type = (struct btf_type *)btf__type_by_id(picker->picked, id);

	if (btf_is_composite(type))
		return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
	if (btf_is_array(type) && index < 2)
		return index ? &btf_array(type)->index_type : &btf_array(type)->type;
	if (btf_is_ptr(type))
		type->type = 0;
	return index == 0 && (btf_is_typedef(type) || btf_is_mod(type)) ? &type->type : NULL;
}

/* A typedef may name a function's type, which no relocation looks into. */
static int follow_references(struct picker *picker, uint32_t id)
{
	for (uint32_t i = 0; reference(picker, id, i); i++) {
		uint32_t target = *reference(picker, id, i);
		int added = btf_is_func_proto(btf__type_by_id(picker->kernel, target))
				    ? 0
				    : pick(picker, target);

		if (added < 0)
			return added;
		*reference(picker, id, i) = (uint32_t)added;
	}
	return 0;
}

int kernel_types_pick(const struct btf *kernel, const struct btf *object, struct btf **ret)
{
	__cleanup(picker_free) struct picker picker = { kernel, .picked = btf__new_empty() };
	int r = picker.picked ? 0 : -ENOMEM;

	for (uint32_t id = 1, end = btf__type_cnt(object); r >= 0 && id < end; id++)
		r = u64map_set(&picker.names, name_key(object, id), 0);
	for (uint32_t id = 1, end = btf__type_cnt(kernel); r >= 0 && id < end; id++) {
		uint64_t key = name_key(kernel, id);

		if (key && u64map_find(&picker.names, key))
			r = pick(&picker, id);
	}
	for (uint32_t id = 1; r >= 0 && id < btf__type_cnt(picker.picked); id++)
		r = follow_references(&picker, id);
	if (r < 0)
		return r;
	*ret = TAKE(picker.picked);
	return 0;
}
