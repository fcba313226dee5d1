"""The paper's method (arXiv 2610.21434, Appendix A). docs/paper.md maps its equations to these files.

A chunk is cut into K blocks of `stride` actions. From the policy's context c and the blocks a_1 ... a_K:

    z_0 = unit(project(c))                             the present, as a latent of length 1
    h_k = GRU([z_(k-1), encode(a_k)], h_(k-1))
    z_k = unit(z_(k-1) + update(h_k))                  the prediction after block k
    q_k = sigmoid(verify(z_k))                         the local validity of block k
    S_k = (q_1 ... q_k) ** (1 / k ** eta)              the score of the first k blocks

The robot executes every block before the first S_k below beta, and at least one.

Read `network`, `losses` and `rule` for the method, and `training` for how it is fitted. `scorer` is the same
forward pass in NumPy, so that a trained verifier runs without torch. `recipe` puts both behind the interface.
"""
