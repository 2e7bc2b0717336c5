/*
 * match.c
 *	  Finding the name that a user means among those that exist.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/varlena.h"

#include "pg/match.h"
#include "pg/text.h"

#define MAX_SUGGESTIONS 3
#define MAX_DISTANCE 3

/* Returns the position of the one matching name, or -1.  Throws if several match. */
static int
only_match(const char *kind, const char *wanted, List *names, bool ignore_case)
{
	const char *key = ignore_case ? pgf_fold_name(wanted) : wanted;
	int found = -1;
	ListCell *cell;

	foreach (cell, names)
	{
		const char *name = lfirst(cell);

		if (strcmp(key, ignore_case ? pgf_fold_name(name) : name) != 0)
			continue;
		if (found >= 0)
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS),
					errmsg("%s name \"%s\" is ambiguous", kind, wanted),
					errdetail("It could mean \"%s\" or \"%s\".",
							  (const char *) list_nth(names, found), name),
					errhint("%s", ignore_case ? "Spell it in the exact letter case."
											  : "Name it in a way that is unique."));
		found = foreach_current_index(cell);
	}
	return found;
}

int
pgf_match_name(const char *kind, const char *wanted, List *names)
{
	int exact = only_match(kind, wanted, names, false);

	return exact >= 0 ? exact : only_match(kind, wanted, names, true);
}

static int
distance(const char *folded, const char *name)
{
	const char *other = pgf_fold_name(name);

	return varstr_levenshtein_less_equal(folded, (int) strlen(folded), other,
										 (int) strlen(other), 1, 1, 1, MAX_DISTANCE,
										 true);
}

const char *
pgf_suggest_names(const char *wanted, List *names, const char *otherwise)
{
	const char *folded = pgf_fold_name(wanted);
	int nearest = Min(MAX_DISTANCE, (int) strlen(folded) / 2);
	int offered = 0;
	StringInfoData offer;
	ListCell *cell;

	initStringInfo(&offer);
	foreach (cell, names)
	{
		int edits = distance(folded, lfirst(cell));

		if (edits < nearest)
		{
			nearest = edits;
			offered = 0;
			resetStringInfo(&offer);
		}
		if (edits == nearest && offered < MAX_SUGGESTIONS)
			appendStringInfo(&offer, "%s\"%s\"", offered++ > 0 ? " or " : "",
							 (const char *) lfirst(cell));
	}
	return offered > 0 ? psprintf("Did you mean %s?", offer.data) : otherwise;
}
