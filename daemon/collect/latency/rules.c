#include "daemon/collect/latency/rules.h"

#include "daemon/collect/latency/target/spec.h"
#include "lib/file.h"
#include "lib/log.h"

/* A name without a glob shows as waiting until its module is loaded. */
static const char default_specs[] =
	"ext4:ext4_sync_file *_sync_file vmscan:mm_vmscan_direct_reclaim "
	"vmscan:mm_vmscan_memcg_reclaim compaction:mm_compaction block:block_io nfs:nfs_fsync nfs:* "
	"sunrpc:rpc_task nfsd:nfsd_read nfsd:nfsd_write";

void rules_free(struct rules *rules)
{
	vec_foreach(rule, &rules->list)
		free(rule->text);
	vec_free(&rules->list);
}

int rules_append(struct rules *rules, const char *text, bool removes, enum rule_source source,
		 int64_t until_ns)
{
	__autofree char *copy = strdup(text);

	if (!copy || vec_reserve(&rules->list, 1) < 0)
		return -ENOMEM;
	rules->list.items[rules->list.count++] = (struct rule){
		.text = TAKE(copy), .removes = removes, .source = source, .until_ns = until_ns
	};
	return 0;
}

void rules_delete(struct rules *rules, size_t index)
{
	struct rule *rule = &rules->list.items[index];

	free(rule->text);
	memmove(rule, rule + 1, (--rules->list.count - index) * sizeof(*rule));
}

static int append_words(struct rules *rules, const char *words, bool removes,
			enum rule_source source)
{
	char list[CONFIG_LIST_SIZE], *rest = list;
	int r = 0;

	snprintf(list, sizeof(list), "%s", words);
	for (const char *word; r == 0 && (word = strsep(&rest, " "));)
		if (*word)
			r = rules_append(rules, word, removes, source, 0);
	return r;
}

int rules_configure(struct rules *rules, const struct config *config)
{
	__cleanup(rules_free) struct rules made = { 0 };
	struct rules old = *rules;
	int r = append_words(&made, config->latency.defaults ? default_specs : "", false,
			     SOURCE_DEFAULT);

	if (r == 0)
		r = append_words(&made, config->latency.skip, true, SOURCE_CONFIG);
	if (r == 0)
		r = append_words(&made, config->latency.probes, false, SOURCE_CONFIG);
	vec_foreach(rule, &rules->list)
		if (r == 0 && rule->source > SOURCE_CONFIG)
			r = rules_append(&made, rule->text, rule->removes, rule->source,
					 rule->until_ns);
	if (r < 0)
		return r;
	*rules = made;
	made = old;
	return 0;
}

/* Whether a later rule leaves nothing of an earlier one's effect. */
static bool overrides(const struct rule *later, const struct rule *earlier)
{
	struct error ignored;
	struct spec spec;

	if (earlier->source <= SOURCE_CONFIG ||
	    (earlier->source == SOURCE_SAVED && later->source != SOURCE_SAVED) ||
	    (later->until_ns && (!earlier->until_ns || later->removes != earlier->removes)))
		return false;
	if (later->removes == earlier->removes)
		return streq(later->text, earlier->text);
	return later->removes && spec_parse(earlier->text, &spec, &ignored) == 0 &&
	       (spec.is_glob ? streq(later->text, spec.text)
			     : probe_matches(later->text, spec.name, spec.text));
}

size_t rules_simplify(struct rules *rules)
{
	size_t before = rules->list.count;

	for (size_t i = before - 1; i-- > 0;)
		if (overrides(&rules->list.items[rules->list.count - 1], &rules->list.items[i]))
			rules_delete(rules, i);
	return before - rules->list.count;
}

bool rules_expire(struct rules *rules, int64_t now_ns)
{
	size_t before = rules->list.count;

	for (size_t i = before; i-- > 0;)
		if (rules->list.items[i].until_ns && rules->list.items[i].until_ns <= now_ns)
			rules_delete(rules, i);
	return rules->list.count < before;
}

int64_t rules_next_expiry(const struct rules *rules)
{
	int64_t next = 0;

	vec_foreach(rule, &rules->list)
		if (rule->until_ns && (!next || rule->until_ns < next))
			next = rule->until_ns;
	return next;
}

int rules_load(struct rules *rules, const char *state_dir)
{
	__autofree char *text = NULL;
	char path[PATH_MAX + 8], *rest;
	size_t number = 0;
	int r;

	snprintf(path, sizeof(path), "%s/probes", state_dir);
	r = file_read(path, 4 * MIB, &text, NULL);
	if (r < 0 && r != -ENOENT)
		log_warning("cannot read the saved probes in %s: %s", path, strerror(-r));
	rest = text;
	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *added = skip_prefix(line, "add "),
			   *removed = skip_prefix(line, "remove ");

		number++;
		line[strcspn(line, "\r")] = '\0';
		if ((added || removed) &&
		    rules_append(rules, added ?: removed, removed, SOURCE_SAVED, 0) < 0)
			return -ENOMEM;
		if (!added && !removed && *line && *line != '#')
			log_warning("%s:%zu: a line must start with 'add' or 'remove'; ignored",
				    path, number);
	}
	return 0;
}

int rules_save(const struct rules *rules, const char *state_dir, struct error *error)
{
	__cleanup(output_discard) struct output output = { 0 };
	char path[PATH_MAX + 8];
	int r;

	snprintf(path, sizeof(path), "%s/probes", state_dir);
	r = output_open(&output, path);
	if (r == 0) {
		fputs("# Written by `profctl probe add --save` and `profctl probe remove --save`.\n",
		      output.stream);
		vec_foreach(rule, &rules->list)
			if (rule->source == SOURCE_SAVED)
				fprintf(output.stream, "%s %s\n", rule->removes ? "remove" : "add",
					rule->text);
		r = output_commit(&output);
	}
	if (r < 0)
		return error_set(
			error, -EIO,
			"the change is made, but cannot be saved in %s: %s; repeat it when that is mended",
			path, strerror(-r));
	return 0;
}
