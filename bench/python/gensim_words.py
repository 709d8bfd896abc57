"""Trains gensim's word2vec with the reference settings. Takes the corpus, the file for the vectors and the threads."""

import sys

import gensim

corpus, vectors, threads = sys.argv[1:]
model = gensim.models.Word2Vec(
    corpus_file=corpus,
    sg=1,
    vector_size=100,
    window=5,
    negative=5,
    sample=1e-4,
    min_count=5,
    alpha=0.05,
    epochs=5,
    workers=int(threads),
)
model.wv.save_word2vec_format(vectors)
print(gensim.__version__)
