/*
 * findings.h
 *	  Every problem that a table's log shows, each with its remedy.
 *
 * Results are palloc'd.  Everything can throw, and needs no transaction.
 */
#ifndef PGF_FINDINGS_H
#define PGF_FINDINGS_H

#include "delta/damage/damage.h"
#include "planner/remedy.h"

typedef enum PgfSeverity
{
	PGF_SEVERITY_CRITICAL, /* rows are wrong or lost, or a job would make them so */
	PGF_SEVERITY_WARNING,  /* queries suffer now */
	PGF_SEVERITY_NOTICE
} PgfSeverity;

typedef struct PgfFinding
{
	const char *kind;
	PgfSeverity severity;
	const char *detail; /* a lowercase clause */
	const char *remedy; /* can be pasted into psql */

	/* The table's files and the remedy's cost; -1 where that does not apply. */
	int64 files_before;
	int64 files_after;
	int64 bytes_to_rewrite;
} PgfFinding;

/* What a finder looks at, and adds to. */
typedef struct PgfFindings
{
	PgfTableLog *log; /* open, with its snapshot */
	PgfDiagnosis diagnosis;
	const char *never_maintained; /* why, or NULL */
	const PgfDamage *damage;
	const char *no_rewrite; /* what to say in place of one, if it would be refused */
	List *found;
} PgfFindings;

/* A list of PgfFinding. */
extern List *pgf_table_findings(PgfTableLog *log);

/* Adds a finding without figures, which the caller may then set. */
extern PgfFinding *pgf_add_finding(PgfFindings *findings, const char *kind,
								   PgfSeverity severity, const char *detail,
								   const char *remedy);

/*
 * A call of an acting function on the table, with more arguments such as ", x => 1" or
 * "".  Where that would be refused, a comment that says what to do "in_spark" instead.
 */
extern const char *pgf_acting_remedy(const PgfFindings *findings, const char *function,
									 const char *arguments, const char *in_spark);

/* A query of a reading function on the table, with clauses such as " WHERE x" or "". */
extern const char *pgf_reading_remedy(const PgfFindings *findings, const char *function,
									  const char *clauses);

/* Each finder is declared here and listed in findings.c. */
extern void pgf_find_damage_problems(PgfFindings *findings);
extern void pgf_find_changed_rows(PgfFindings *findings);
extern void pgf_find_rewrite_risk(PgfFindings *findings);
extern void pgf_find_layout_problems(PgfFindings *findings);
extern void pgf_find_statistics_problems(PgfFindings *findings);

#endif
