"""`grade`: do the raw outputs earn this score, under the grader's own registry?"""
