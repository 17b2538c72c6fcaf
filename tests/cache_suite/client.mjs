// Runs the suite against a URL, and prints whether each required test passed, or why not.
import fetch from 'node-fetch'
import { getResults, runTests } from 'http-cache-tests/client/runner.mjs'
import suites from 'http-cache-tests/tests/index.mjs'

await runTests(suites, fetch, false, process.argv[2], 60)
const results = getResults()
const required = suites
  .flatMap(suite => suite.tests)
  .filter(test => (test.kind ?? 'required') === 'required' && test.id in results)
console.log(JSON.stringify(Object.fromEntries(required.map(test => [test.id, results[test.id]]))))
