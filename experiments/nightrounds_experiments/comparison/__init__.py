"""Learning settings side by side: does federated training cost accuracy on this data, and which recipe is best?"""
