/*
 * local_path.c
 *	  Comparing paths on the database host.
 */
#include "postgres.h"

#include "fabric/server/local_path.h"
#include "pg/text.h"

/*
 * ".." is removed before links are resolved, as Hadoop does.  So a caller cannot learn
 * whether a folder exists by naming a path that passes through it.
 */
char *
pgf_real_path(const char *path)
{
	char *spelled = pstrdup(pgf_to_utf8(path));
	char real[PATH_MAX];

	canonicalize_path(spelled);
	for (size_t length = strlen(spelled); length > 1; length--)
	{
		const char *rest = spelled + length;
		char *joined;

		if ((*rest != '\0' && *rest != '/') || length >= PATH_MAX ||
			realpath(pnstrdup(spelled, length), real) == NULL)
			continue;
		joined = psprintf("%s%s", real, rest);
		canonicalize_path(joined);
		return pstrdup(pgf_from_utf8(joined));
	}
	return pstrdup(pgf_from_utf8(spelled));
}

const char *
pgf_path_below(const char *root, const char *path)
{
	size_t length = strlen(root);

	if (strncmp(path, root, length) != 0)
		return NULL;
	if (path[length] == '/')
		return path + length + 1;
	return path[length] == '\0' ? "" : NULL;
}
