"""All that decides a yes. It takes values and returns findings and verdicts, and never touches a file.

A yes is an answer with exit code 0: `verify` or `grade` passes, or `reproduce` accepts a result. The glossary in
docs/architecture.md explains the other terms.

This list says what each yes requires. Beside each requirement stands the id of its rule, which a finding or a
verdict names when the requirement fails. A command that found nothing to check does not say yes.

`verify` says yes if all of these hold (signatures.py):

 1. The result is in a format that this version can read.  [verify.readable]
 2. The key in signer.pem signed the statement.  [verify.signature]
 3. The files are exactly those that the statement names. A package may lack a run's outputs, and then says so.
    [verify.files]
    In a run with stages, each instance was given what the ones that it needs wrote, and each output is the one that
    its instance wrote (stages.py).  [verify.stages]
 4. A folder that holds a recipe was signed as a run.  [verify.kind]
 5. The user trusts that key.  [verify.signer]

Several rules below ask whether a run has passed. It has if each metric has a value within its bounds, the quality
target is met (bounds.py), its own timings fit the host's clock (timings.py), it wrote each deterministic output
(runs.py), and no claim of its paper fails (claims.py). A step fails if it reads a sealed file and then rewrites or
deletes it (rewrites.py), and stored models are not sealed as code (stored_models.py).

`grade` says yes if 1 to 4 hold, and also all of these (grading.py). The recipe, labels and target always come from
the grader's own registry, and never from the submission.

 6. The submission holds a run, with its reports, recipe, logs and scored outputs.  [grade.gradable, grade.artifacts]
 7. If the grader gave a list of the class's keys, the signer is on it.  [grade.signer]
 8. The report, the recipe, the files, report.html and report.csv agree with one another.
    So do the inputs and outputs of its stages.  [grade.consistent, grade.pages, grade.stages]
 9. The recipe, the image's packages, the data and the scenario are those that the registry gives, at any seed. An
    earlier recipe of the registry counts too, if the registry's signed reference runs show that it gave the same bits
    as the present one (registered.py, evidence.py). At the profile `pro`, other parameters, threads, numerics, memory
    or device only warn.  [grade.recipe, grade.image, grade.data, grade.scenario]
10. Every claimed metric follows from the raw outputs, and the run has passed when scored from them.
    So do the registry's claims, and the report states them truly.  [grade.score, grade.target, grade.claims]
11. A checkpoint comes from a run that passes grading itself.  [grade.lineage]
12. The run's public status is not higher than the one that the registry gives it.  [grade.public]
13. With --recompute, evaluating the checkpoint again gives those outputs. Where equal bits are not promised, it
    gives metrics within their tolerances. The same holds for each earlier checkpoint that a time to the target
    rests on (checkpoints.py).  [grade.recompute]
14. A score that beats every reference run by more than the tolerance is confirmed by a rerun, even an earlier
    checkpoint's. With --recompute, so is every score at `min` of a workload that has reference runs.  [grade.plausible]
15. No other submission is the same run.  [grade.copy]

These only ever warn: [grade.terms, grade.roster, grade.sweep].

`reproduce` and `compare` need 1 to 4, and then give one of five verdicts (verdicts.py). pairs.py says what is
compared, and caveats.py gives the notes beside a verdict. If one of these fails, the verdict is `outside-tolerance`:

16. Every quality metric is within the signed tolerance, or within a registry's if that is tighter. In a run of a
    registry's workload, a metric that the registry lacks must be equal.  [reproduce.tolerance]
17. What the original claims follows from its own outputs and logs. `compare` scores nothing, so it checks this only
    for a number that both runs read from equal files.  [reproduce.claims]
18. Where equal bits are promised, equal deterministic outputs come with equal quality metrics: the same weights
    cannot score 0.943 in one run and 0.924 in the other. Whoever raises a score must edit the file that it is read
    from, so the rule still applies if that file differs and the weights are equal.  [reproduce.same-score]
    A run of a registry's code, steps and parameters, of a workload that has reference runs, must then give equal bits
    too, whatever its threads, variables and further files.  [reproduce.known-bits]
19. The rerun passes every check that the original passed.  [reproduce.checks]
20. Where the recipe fixes how much work is timed, both runs counted the same.  [reproduce.counts]

If one of these fails, the verdict is `not-comparable`:

21. There are two different runs, of one workload and profile, that define their metrics alike. This is checked
    before all the others.  [reproduce.pair]
22. Neither run contradicts itself, in its stages or otherwise.  [reproduce.consistent, reproduce.stages]
23. The original wrote every deterministic output that it declares.  [reproduce.outputs]
24. A run of a registry's code is scored as that registry says.  [reproduce.registry]
25. The original's lock and code build the image that it names.  [reproduce.image]
26. The headline metric is not read from an old or copied file (old_results.py). That is excused if a deterministic
    output is a model that both runs trained alike.  [reproduce.measured]

With 16 to 26 met:

27. The verdict is `identical` if all deterministic outputs are equal (outputs.py), all quality metrics are equal, and
    at least one of those outputs is evidence: not empty, not older than the run, and no copy of a file that the run was
    given. An output that equals a sealed file, such as an expected result, is not a copy if the rerun wrote it before
    opening that file.  [reproduce.bits]
28. Short of that, it is `within-tolerance` if there is a quality metric, and else `not-comparable`.
    [reproduce.something]
    Where equal bits are promised and results differ, `reproduce` first reruns the recipe under changed conditions
    (repeats.py). If those reruns agree with each other, the verdict is `outside-tolerance`  [reproduce.repeats], or
    `not-comparable` if the original ran on another kind of CPU, or in an untried engine.  [reproduce.machine]
    If only a part of the stages was rerun, all of the above compares that part (parts.py), and either verdict becomes
    `partial` (papers.py). The whole original must still meet 17, 22 and 23.  [reproduce.partial]
    Each segment that ran again must leave the original's state, bit for bit (segments.py). If one does not, the verdict
    is `outside-tolerance`. Where equal bits are not promised, or reruns differ from each other, a replay is
    `not-comparable`, and a whole rerun at best `within-tolerance`.  [reproduce.states]
    A rerun that --first stopped has no outputs. It is `partial` if the digests of its weights so far are the
    original's (beginnings.py).  [reproduce.beginning]
29. The command exits with 0 for those three verdicts only, and only if the original had passed, no claim fails, each
    claim that --claim names holds, and whatever --require and --max-slowdown ask for is met. A result's `unmet` lists
    what is not. A claim holds only if it follows both from the original's outputs and from instances that the rerun
    itself executed, and is not read from a copy (papers.py).

Several commands share four rules, each of which is written in one place:

- Equal bits are promised when `agreement.why_bits_may_differ` finds no reason: one recipe, on the CPU, with portable
  numerics on x86-64. Code that nobody has seen repeat also needs the pins of version 2, and no library that follows
  a trait in which the two CPUs differ.
- Two outputs are equal by `outputs.compared`: their names are equal but for dates and times (names.py), and they have
  the same bits, or both were read to the end and differ only in known metadata.
- Two runs' metrics agree by `agreement.within`. Two metrics are equal if they differ by less than one part in 10^12,
  as two hosts' sums may.
- An earlier run stands in for a new one if `runs.reuse_problem` finds nothing and `runs.work` is equal. An
  earlier instance of a stage does if the user's own key signed it, and `may_reuse` in stages.py agrees.
"""
