"""The plain scikit-learn pipelines that `mailfilter evaluate` is timed against, on all cores."""

import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Perceptron
from sklearn.model_selection import StratifiedKFold, cross_val_score, learning_curve
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC


def main(job, root):
    paths = sorted(Path(root).glob("*/*"))
    texts = [path.read_text("latin-1") for path in paths]
    labels = [path.parent.name for path in paths]
    common = {"cv": StratifiedKFold(10, shuffle=True, random_state=0), "n_jobs": -1}
    bayes = make_pipeline(CountVectorizer(), MultinomialNB())
    if job == "curves":
        for pipeline in (bayes, make_pipeline(TfidfVectorizer(), Perceptron(max_iter=100))):
            sizes = np.linspace(0.1, 1, 10)
            print(
                learning_curve(pipeline, texts, labels, train_sizes=sizes, shuffle=True, **common)
            )
    else:
        pipeline = make_pipeline(TfidfVectorizer(), LinearSVC()) if job == "svm" else bayes
        print(cross_val_score(pipeline, texts, labels, **common).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
